cimport cython

from workers.engine.user cimport Operation, User

cdef Runner _running
cdef object _enter_task, _leave_task

cdef class ScriptCall:
    cdef readonly object session
    cdef readonly str step
    cdef public bint is_awaited
    cdef object _generator

    cdef init_call(self, object session, str step)
    cpdef Operation begin(self, User user)
    cpdef result(self, User user, bint has_passed)

cdef class Ending(Operation):
    cpdef Operation ended(self, User user, object value, object error)

cdef class AwaitingFuture(Operation):
    @cython.locals(runner=Runner)
    cpdef Operation resume(self, User user, object value)

cdef class Runner:
    cdef readonly User user
    cdef public object context, session
    cdef readonly long foreign_waits
    cdef readonly list closers
    cdef readonly ScriptCall call
    cdef object _scripts, _watchdog, _loop, _parked, _task, _coroutine, _send, _future, _cancellation
    cdef Ending _ending
    cdef int _dismissals
    cdef bint _has_had_grace

    cpdef Operation start(self, object coroutine, Ending ending, bint needs_task)
    @cython.locals(user=User, call=ScriptCall)
    cpdef Operation advance(self, object value, object error)
    @cython.locals(call=ScriptCall)
    cdef Operation call_ended(self, bint has_passed)
    @cython.locals(before=Runner)
    cdef _turn(self, object value, object error)
    cdef Operation _wait_for(self, object future)
    @cython.locals(ending=Ending)
    cdef Operation _end(self, object value, object error)
    cdef _forget(self)

cpdef Runner running()
cpdef Runner runner_of(User user, object scripts)

cdef class _CallEnded(Operation):
    cdef bint _has_passed

    @cython.locals(runner=Runner)
    cpdef Operation run(self, User user)
