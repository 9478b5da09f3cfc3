"""Checks of the nodes themselves."""

from pika.exceptions import ProbableAccessDeniedError, ProbableAuthenticationError

from rabbitry.broker import amqp
from rabbitry.concurrency import in_parallel
from rabbitry.plan.blueprint import Login, Node
from rabbitry.verify.smoke.subject import Skipped, Subject, counted, require_none
from rabbitry.verify.status import local_alarms

_GUEST = Login(username="guest", password="guest", generated=False)


def nodes(subject: Subject) -> str:
    survey, wanted = subject.survey, subject.deployment.nodes
    answering = subject.answering
    faults = []
    for node in wanted:
        view = survey.views.get(node.name)
        if view is None:
            state = "does not answer" if survey.seen[node.name].running else "is down"
            faults.append(f"{node.label} {state}")
        elif view.is_locked:
            faults.append(f"{node.label} rejects rabbitry's login")
        elif absent := [peer.label for peer in answering if peer.name not in view.running]:
            faults.append(f"{node.label} does not see {' or '.join(absent)}")
        elif node.name in survey.drained - survey.held:
            faults.append(f"{node.label} is drained, and not by `rabbitry drain`")
    require_none(faults)
    held = [f"; {node.label} is drained on purpose" for node in wanted if node.name in survey.held]
    return f"{counted(len(wanted), 'node')} in one cluster" + "".join(held)


def alarms(subject: Subject) -> str:
    def raised(node: Node) -> list[str]:
        resources = local_alarms(subject.deployment.api(node), amqp.SECONDS)
        return [f"{node.label} has a {resource} alarm" for resource in resources]

    require_none([alarm for found in in_parallel(raised, subject.answering) for alarm in found])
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
