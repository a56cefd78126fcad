/* The daemon's binary has a second role: started under this name, it keeps a process tree. */
#pragma once

#define KEEPER_NAME "execd-keeper"

int keeper_main(void);
