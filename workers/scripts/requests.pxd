cimport cython

from workers.engine.answers cimport Answer
from workers.engine.driver cimport Driver
from workers.engine.user cimport Operation, Outgoing, User
from workers.scripts.runner cimport ScriptCall
from workers.scripts.session cimport ScriptSession

cdef class Kind:
    cdef readonly Driver driver
    cdef readonly Operation first

cdef class Kinds:
    cdef readonly dict by_key
    cdef object _compile, _warn
    cdef set _names

    cpdef str step_name(self, object name)

cdef class ScriptRequest(ScriptCall):
    cdef readonly Kind kind
    cdef readonly list arguments
    cdef readonly Outgoing outgoing
    cdef readonly Answer answer
    cdef public object problem
    cdef readonly bint has_failed

    cdef init(self, ScriptSession session, str step, Kind kind, list arguments)
    @cython.locals(session=ScriptSession)
    cpdef result(self, User user, bint has_passed)
    cpdef read(self)

@cython.locals(text=str)
cpdef bytes as_bytes(object value)
