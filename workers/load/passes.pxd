cimport cython

from signallab.load.feeding cimport Feeder
from signallab.runtime cimport octets
from workers.engine.system cimport clock
from workers.engine.user cimport Operation, User
from workers.load.users cimport LoadUser

cdef int OK, NOT_SENT

cdef class BeginPass(Operation):
    cdef public Operation setup
    cdef public bint has_teardown
    cdef Feeder _feeder
    cdef object _pacer, _recorder, _counts

    @cython.locals(own=LoadUser)
    cpdef Operation run(self, User user)
    cpdef Operation begin(self, LoadUser user)

cdef class EndPass(Operation):
    cdef readonly object _recorder
    cdef bytearray _samples
    cdef Operation _sleep
    cdef bint _has_passed, _is_closed
    cdef list _delays, _pausers

    @cython.locals(own=LoadUser, has_passed=bint)
    cpdef Operation run(self, User user)
    @cython.locals(owed_ms=double)
    cpdef double pause_ms(self, LoadUser user) except -1

cdef class BeginPause(Operation):
    @cython.locals(own=LoadUser)
    cpdef Operation run(self, User user)
