cimport cython

from workers.engine.user cimport Operation, User
from workers.scripts.runner cimport Ending, Runner, runner_of
from workers.scripts.session cimport ScriptSession

cdef class CallFunction(Ending):
    cdef readonly str place
    cdef readonly double usual_sleep_s
    cdef object _function, _scripts
    cdef bint _is_async

    @cython.locals(runner=Runner, session=ScriptSession)
    cpdef Operation call(self, User user, Ending ending, tuple more)
    @cython.locals(session=ScriptSession)
    cpdef Operation ended(self, User user, object value, object error)
