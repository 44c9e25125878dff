cimport cython

from signallab.documents.rendering cimport filled
from workers.engine.answers cimport Answer
from workers.engine.user cimport Operation, User

cdef class Check(Operation):
    cdef readonly object node

cdef class AssertStatus(Check):
    cdef frozenset _statuses

    @cython.locals(response=Answer)
    cpdef Operation run(self, User user)

cdef class AssertBody(Check):
    @cython.locals(response=Answer, wanted=str)
    cpdef Operation run(self, User user)

cdef class AssertHeader(Check):
    pass

cdef class AssertLatency(Check):
    @cython.locals(response=Answer)
    cpdef Operation run(self, User user)

cdef class AssertValue(Check):
    pass

cpdef Answer response_of(User user)
cpdef str header_of(Answer response, str name)
