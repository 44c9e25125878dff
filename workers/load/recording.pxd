cimport cython
from libc.stdint cimport int64_t

from signallab.runtime cimport octets
from workers.engine.answers cimport Answer
from workers.engine.driver cimport Driver
from workers.engine.user cimport Operation, User
from workers.load.users cimport LoadUser

cdef class BeginStep(Operation):
    cdef int64_t _counter, _stride

cdef class Record(Operation):
    cdef Driver _driver
    cdef object _recorder
    cdef bytearray _samples
    cdef double _slow_s, _slot_ends

    @cython.locals(own=LoadUser, answer=Answer)
    cpdef Operation run(self, User user)
    @cython.locals(answered_at=double)
    cdef _note_answer(self, Answer answer)
    @cython.locals(due=double)
    cdef _add_sample(self, LoadUser user, Answer answer, int outcome)

cdef class RecordFailure(Record):
    cdef object _context

    @cython.locals(own=LoadUser, answer=Answer)
    cpdef Operation run(self, User user)
