cimport cython

from workers.engine.driver cimport Driver
from workers.engine.system cimport clock
from workers.engine.user cimport Operation, User
from workers.load.pacer cimport Pacer

cdef class LoadUser(User):
    cdef public double due, pass_due, pass_began, lost_s, owed_ms, next_pass
    cdef public Driver driver
    cdef public int outcome, setups
    cdef public bint is_set_up, is_tearing_down
    cdef public dict session

    @cython.locals(own=LoadUser)
    cpdef hand_over(self, User strand, bint is_first)
    @cython.locals(own=LoadUser)
    cpdef take_over(self, User strand)

cdef class TakeTurn(Operation):
    cdef readonly object idle
    cdef public Operation teardown
    cdef Pacer _pacer
    cdef bint _is_plain_load

    @cython.locals(own=LoadUser, pacer=Pacer)
    cpdef Operation run(self, User user)
