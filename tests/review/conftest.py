import pytest

from tests.review.repo import Repository


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return Repository(tmp_path_factory.mktemp("repo"))
