"""The requests that Schemathesis makes of the OpenAPI file."""

import functools
import os

import hypothesis
import schemathesis
from schemathesis import GenerationMode

from support.schema import OPENAPI

SEED = int(os.environ.get("TEST_SEED", 1))
EXAMPLES = int(os.environ.get("TEST_EXAMPLES", 5))

schemathesis.serializer.alias(["application/x-tar", "application/gzip"], "application/octet-stream")


@functools.cache
def description():
    settings = {
        "generation": {"with-security-parameters": False},
        # Other methods are other operations, or none that the file describes.
        "phases": {
            "coverage": {"unexpected-methods": [], "generate-duplicate-query-parameters": True}
        },
    }
    return schemathesis.openapi.from_dict(OPENAPI, config=schemathesis.Config.from_dict(settings))


def random_cases(operation, mode):
    cases = []

    @hypothesis.seed(SEED)
    @hypothesis.settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(operation.as_strategy(generation_mode=mode))
    def collect(case):
        cases.append(case)

    collect()
    return cases


def generate(operation):
    """Each bound and wrong type of each field in turn, then valid and invalid ones at random."""
    modes = list(GenerationMode)
    yield from description().iter_coverage_cases(
        operation, generation_modes=modes, generation_config=description().config.generation
    )
    yield from random_cases(operation, GenerationMode.POSITIVE)
    # Any string will do in a path, so with nothing else there is no invalid request to find.
    if any(operation.query) or any(operation.body):
        yield from random_cases(operation, GenerationMode.NEGATIVE)
