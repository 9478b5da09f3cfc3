"""Checks of the nodes themselves."""

from pika.exceptions import ProbableAccessDeniedError, ProbableAuthenticationError

from rabbitry.broker import amqp
from rabbitry.concurrency import in_parallel
from rabbitry.plan.blueprint import Login, Node
from rabbitry.verify import status
from rabbitry.verify.smoke.subject import Skipped, Subject, counted, require_none

_GUEST = Login(username="guest", password="guest", generated=False)


def nodes(subject: Subject) -> str:
    survey, wanted = subject.survey, subject.deployment.nodes
    present = subject.present
    faults = []
    for node in wanted:
        view = survey.views.get(node.name)
        if not survey.seen[node.name].running:
            faults.append(f"{node.label} is down")
        elif node.name in survey.drained - survey.held:
            faults.append(f"{node.label} is drained, and not by `rabbitry drain`")
        elif view and view.is_locked:
            faults.append(f"{node.label} rejects rabbitry's login")
        elif node not in present:
            faults.append(f"{node.label} does not answer")
        elif view and (
            absent := [peer.label for peer in present if peer.name not in view.running]
        ):
            faults.append(f"{node.label} does not see {' or '.join(absent)}")
    require_none(faults)
    held = [f"; {node.label} is drained on purpose" for node in wanted if node.name in survey.held]
    return f"{counted(len(wanted), 'node')} in one cluster" + "".join(held)


def alarms(subject: Subject) -> str:
    labels = {node.name: node.label for node in subject.deployment.nodes}
    raised = status.alarms(subject.deployment.api(subject.answering[0]), amqp.SECONDS)
    require_none([f"{labels.get(node, node)} has a {resource} alarm" for node, resource in raised])
    return "no alarm is on"


def guest(subject: Subject) -> str:
    def admits(node: Node) -> bool:
        try:
            with amqp.connect(subject.deployment.endpoint(node, "amqp", _GUEST), "/", "smoke"):
                return True
        except ProbableAuthenticationError:
            return False
        except ProbableAccessDeniedError:
            return True  # the password was right, and only this vhost is closed

    if not (serving := subject.serving):
        raise Skipped("no node takes clients")
    verdicts = zip(serving, in_parallel(admits, serving), strict=True)
    require_none([f"guest can log in on {node.label}" for node, admitted in verdicts if admitted])
    return "guest cannot log in"
