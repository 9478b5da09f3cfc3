from xml.etree import ElementTree

from rabbitry.verify.ledger import Ledger, Second
from rabbitry.verify.results import Result, junit


def test_the_ledger_tells_lost_from_duplicated_and_unconfirmed():
    ledger = Ledger()
    for number, at in enumerate((0.1, 0.2, 2.7)):
        ledger.confirm(number, at)
    for number, at in ((0, 0.5), (0, 0.6), (2, 2.8), (3, 2.9)):
        ledger.receive(number, at)
    ledger.note("killed", 1.5)
    report = ledger.report()
    assert (report.confirmed, report.received, report.lost, report.duplicated) == (3, 3, 1, 1)
    assert (report.longest_pause, report.longest_delivery_pause) == (2.5, 2.2)
    assert report.failure == "1 of 3 confirmed messages were lost"
    assert report.timeline == [
        Second(0, 2, 2, []),
        Second(1, 0, 0, ["killed"]),
        Second(2, 1, 2, []),
    ]


def test_junit_stays_well_formed_whatever_a_queue_is_called():
    results = [Result("a", "failed", '<q> & "\x00é', 1), Result("b", "skipped", "why", 0)]
    suite = ElementTree.fromstring(junit("suite", results)).find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("skipped")) == ("2", "1", "1")
    assert suite.find("testcase/failure").get("message") == '<q> & "\ufffdé'
