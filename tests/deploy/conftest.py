import pytest

from tests.deploy.reading import Manifests, built_manifests


@pytest.fixture(scope="session")
def manifests():
    return Manifests(built_manifests())
