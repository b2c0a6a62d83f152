import pytest

from axon.capsule import Capsule


@pytest.fixture
def new_capsule():
    made = []

    def make(tools=("echo",), seed=1, **options):
        made.append(Capsule(tools, seed, **options))
        return made[-1]

    yield make
    for capsule in made:
        capsule.close()


@pytest.fixture
def capsule(new_capsule):
    return new_capsule()
