"""The kinds of command. A command's kind tells the supervisor what to do with it."""

from functools import cache
from typing import Any, ClassVar, Generic, TypeVar, get_args

from msgspec import Struct

from signallab.text import snake_case

#: The most that a worker may leave when it ends, in bytes of msgpack.
MAX_LAST_STATE = 16 * 2**20
#: The longest that a journey's teardown may keep a stopped job alive.
MAX_TEARDOWN_S = 300

Reply = TypeVar("Reply")


class Command(Struct, Generic[Reply], tag_field="command", tag=snake_case, rename="camel"):
    """A request, named by its class in snake case, whose reply has the type in brackets."""

    #: Whether the lab host offers it as /api/invoke/<name>.
    public: ClassVar[bool] = True
    read_only: ClassVar[bool] = False

    @property
    def teardown_s(self) -> float:
        """For a worker's task: how much longer than usual the job may take to stop."""
        return 0

    @classmethod
    def command_name(cls) -> str:
        """The name on the wire and in routes, such as `job_stop`."""
        return str(cls.__struct_config__.tag)

    @classmethod
    def is_abstract(cls) -> bool:
        """Whether this is one of the base classes here, which cannot be sent."""
        return cls.__module__ == __name__

    @classmethod
    def reply_type(cls) -> Any:
        """The type that was given in brackets, for decoding the reply."""
        return _reply_type(cls)


@cache
def _reply_type(kind: Any) -> Any:
    reply = get_args(kind.__orig_bases__[0])[0]
    return None if reply is type(None) else reply


class Job(Struct, kw_only=True):
    """Work that runs in a worker process, such as a run or an emulator, as clients see it."""

    id: int
    kind: str
    label: str
    params: dict[str, Any] = {}
    started_ms: int
    pid: int | None = None
    parent: int | None = None
    #: Who asked for it, or for its parent, as a lab host names its clients.
    started_by: str | None = None


class JobWork(Command[Reply]):
    """Done by a worker of its own, whose events and reply go to the caller as they are."""

    #: The module whose `async def work(task, job)` does it.
    worker: ClassVar[str]
    kind: ClassVar[str]

    def label(self) -> str:
        """What the list of jobs shows for this one."""
        return self.kind


class JobStart(JobWork[Job]):
    """Starts a job that goes on. The reply is the job, once its worker is ready."""


class JobQuery(Command[Reply]):
    """Answered by the worker of a running job, or from the last state that it left."""

    #: The kind of job that can answer, and the error's code if `job_id` is not one that runs.
    kind: ClassVar[str]
    not_running: ClassVar[str] = "job.not_running"
    #: The type of what that kind of worker leaves when it ends, if this query can use it.
    last_state: ClassVar[Any] = None

    job_id: int

    def answer_from(self, state: Any) -> Reply:
        """The reply about a job that has ended. It runs in a thread of the supervisor."""
        raise NotImplementedError


class SingleSend(Command[Reply]):
    """Done by the sender, one worker that stays warm."""
