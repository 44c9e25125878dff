cimport cython
from libc.stdint cimport uint64_t

from signallab.documents.rendering cimport filled
from workers.engine.answers cimport Answer, whole_body
from workers.engine.assignments cimport Assignment
from workers.engine.checks cimport Check, header_of, response_of
from workers.engine.json_bodies cimport JsonFinder, keepable
from workers.engine.user cimport Operation, User

cdef class KeepMatch(Check):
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

cdef class _Status(KeepMatch):
    pass

cdef class _Body(KeepMatch):
    pass

cdef class _Header(KeepMatch):
    pass

cdef class _Cookie(KeepMatch):
    pass

cdef class _Url(KeepMatch):
    pass

cdef class _Regex(KeepMatch):
    cdef object _regex

cdef class _InMarkup(KeepMatch):
    cdef dict trees_of(self, Answer response)

cdef class _Css(_InMarkup):
    pass

cdef class _Xpath(_InMarkup):
    pass

cdef class _Json(KeepMatch):
    cdef JsonFinder _finder
