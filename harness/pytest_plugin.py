"""`pytest --opconform TARGET`. Every pytest run loads this file, so it imports nothing until asked."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opconform")
    group.addoption("--opconform", metavar="TARGET", help="Add one test for each op of this target.")
    group.addoption("--opconform-baseline", metavar="FILE", help="Fail only on findings that are not in it.")
    group.addoption("--opconform-strict", action="store_true", help="Fail an op that is only PARTIAL.")


@pytest.hookimpl(tryfirst=True)  # before -k deselects
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    if session.config.getoption("opconform") is not None:
        from opconform.harness.pytest_items import TargetCollector

        items += session.genitems(TargetCollector.from_parent(session, name="opconform", nodeid="opconform"))
