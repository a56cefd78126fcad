#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

#include "check.h"
#include "daemon.h"
#include "execd/base/fd.h"
#include "execd/base/log.h"
#include "execd/process/keeper.h"

#define EXIT_USAGE 2

static int act(struct options *options, int *status, struct error *err)
{
    if (options->help)
        options_print_help();
    else if (options->version)
        (void)puts("execd " PACKAGE_VERSION);
    else
        return options->check ? check_daemon(options, err) : daemon_run(options, status, err);
    return 0;
}

static int run(int argc, char **argv)
{
    __attribute__((cleanup(options_done))) struct options options = {0};
    struct error err;
    int status = EXIT_SUCCESS;

    fd_fill_stdio();
    if (options_parse(&options, argc, argv, &err) == 0 && act(&options, &status, &err) == 0)
        return status;
    log_fatal(err.message);
    if (status)
        return status;
    return err.code == ERROR_INVALID_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    int status = argc == 1 && strcmp(argv[0], KEEPER_NAME) == 0 ? keeper_main() : run(argc, argv);

#ifdef __SANITIZE_ADDRESS__
    /* The leak check traces this process, which only root may do while it is not dumpable. */
    (void)prctl(PR_SET_DUMPABLE, 1);
#endif
    return status;
}
