"""The same set-up as the binding's tests: a GPU or the simulator, and one kernel database."""

from python.tests.conftest import _database, _seed  # noqa: F401
