cimport cython

from signallab.documents.rendering cimport filled
from signallab.templating.matching cimport compare, compare_at
from workers.engine.answers cimport Answer
from workers.engine.json_bodies cimport JsonFinder
from workers.engine.user cimport Operation, User

cdef class Check(Operation):
    cdef readonly object node

cdef class CheckStatus(Check):
    cdef frozenset _statuses

    @cython.locals(response=Answer)
    cpdef Operation run(self, User user)

cdef class CheckBody(Check):
    @cython.locals(response=Answer, wanted=str, unwanted=str)
    cpdef Operation run(self, User user)

cdef class CheckJson(Check):
    cdef JsonFinder _finder

cdef class CheckUrl(Check):
    cdef list _tests

cdef class CheckHeader(Check):
    pass

cdef class CheckLatency(Check):
    @cython.locals(response=Answer)
    cpdef Operation run(self, User user)

cdef class CheckValue(Check):
    pass

cdef class LetGo(Operation):
    pass

cdef bint _is_in_body(str text, Answer response, str field) except -1
cpdef Answer response_of(User user)
cpdef str header_of(Answer response, str name)
