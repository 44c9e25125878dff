cimport cython

from signallab.documents.rendering cimport filled
from workers.engine.answers cimport Answer
from workers.engine.json_bodies cimport JsonFinder
from workers.engine.user cimport Operation, User

cdef class Check(Operation):
    cdef readonly object node

cdef class AssertStatus(Check):
    cdef frozenset _statuses

    @cython.locals(response=Answer)
    cpdef Operation run(self, User user)

cdef class AssertBody(Check):
    @cython.locals(response=Answer, wanted=str, unwanted=str)
    cpdef Operation run(self, User user)

cdef class AssertJson(Check):
    cdef JsonFinder _finder

cdef class AssertUrl(Check):
    cdef list _tests

cdef class AssertHeader(Check):
    pass

cdef class AssertLatency(Check):
    @cython.locals(response=Answer)
    cpdef Operation run(self, User user)

cdef class AssertValue(Check):
    pass

cdef class LetGo(Operation):
    pass

cdef bint _is_in_body(str text, Answer response, str field) except -1
cpdef Answer response_of(User user)
cpdef str header_of(Answer response, str name)
