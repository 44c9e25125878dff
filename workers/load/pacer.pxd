cimport cython
from libc.stdint cimport int64_t

cdef class Pacer:
    cdef object _context, _recorder, _schedule, _seed
    cdef bint _is_pacing
    cdef public object queue
    cdef public double start, end, last_counter, taken_due
    cdef public int64_t counter, last_user, stride, taken_counter

    @cython.locals(due=double)
    cpdef bint take(self, int64_t user_number, double now) except -1
