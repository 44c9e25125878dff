cimport cython
from libc.stdint cimport uint64_t

from signallab.documents.rendering cimport filled
from workers.engine.answers cimport Answer, whole_body
from workers.engine.assignments cimport Assignment
from workers.engine.checks cimport Check, header_of, response_of
from workers.engine.json_bodies cimport JsonFinder, keepable
from workers.engine.user cimport Operation, User

cdef class Extract(Check):
    cdef str _variable, _take
    cdef bint _needs_all
    cdef Assignment _default
    cdef object _expr

    @cython.locals(response=Answer)
    cpdef Operation run(self, User user)
    @cython.locals(matches=list, count=uint64_t)
    cdef _value(self, User user, Answer response, str expr)
    cpdef list find(self, User user, Answer response, str expr)
    cpdef bint gives_list(self, str expr) except -1

cdef class _Status(Extract):
    pass

cdef class _Body(Extract):
    pass

cdef class _Header(Extract):
    pass

cdef class _Cookie(Extract):
    pass

cdef class _Url(Extract):
    pass

cdef class _Regex(Extract):
    cdef object _regex

cdef class _Css(Extract):
    pass

cdef class _Xpath(Extract):
    pass

cdef class _Json(Extract):
    cdef JsonFinder _finder
