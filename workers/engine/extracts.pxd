cimport cython

from workers.engine.answers cimport Answer
from workers.engine.checks cimport Check, header_of, response_of
from workers.engine.user cimport Operation, User

cdef class Extract(Check):
    @cython.locals(response=Answer)
    cpdef Operation run(self, User user)
    cpdef find(self, User user, Answer response)

cdef class _Status(Extract):
    pass

cdef class _Body(Extract):
    pass

cdef class _Header(Extract):
    pass

cdef class _Cookie(Extract):
    pass

cdef class _Regex(Extract):
    cdef object _regex

cdef class _Json(Extract):
    cdef object _path, _decode, _value_of
