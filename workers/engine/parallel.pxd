cimport cython
from libc.stdint cimport uint64_t

from signallab.templating.scope cimport random_bits
from workers.engine.system cimport clock
from workers.engine.user cimport Operation, User

cdef int _PASSED, _FAILED, _DISMISSED

cdef class ForkJoin:
    cdef readonly User user
    cdef object _parts, _sleepers, _failure
    cdef dict _at_work, _running
    cdef long _width, _begun, _latest, _latest_response
    cdef uint64_t _key
    cdef double _began
    cdef bint _has_failed, _has_gone_on, _was_dismissed, _is_starting

    @cython.locals(user=User, strand=User, part=Operation, position=long)
    cpdef bint start(self) except -1
    cpdef Operation outcome(self, Operation then, Operation otherwise)
    @cython.locals(user=User, number=long, part=Operation)
    cpdef Operation end_part(self, User strand, int ending)
    cdef Operation _next_part(self)
    @cython.locals(user=User)
    cdef Operation _begin(self, User strand, Operation part)
    cdef _leave(self, User strand)
    @cython.locals(strand=User, inner=ForkJoin)
    cdef _tell_parts(self, str name, object value)

cdef class _EndPart(Operation):
    cdef int _ending

    @cython.locals(fork=ForkJoin)
    cpdef Operation run(self, User user)

cdef class Parallel(Operation):
    cdef long _width
    cdef list _parts
    cdef object _rounds, _context
    cdef Operation _part_failed

    @cython.locals(fork=ForkJoin)
    cpdef Operation run(self, User user)
    @cython.locals(fork=ForkJoin)
    cpdef Operation resume(self, User user, object value)

cdef list _shared_endpoints(User user)
