cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef uint64_t _ALL_BITS, _GOLDEN, _FIRST_MIX, _SECOND_MIX, _NODE_STRIDE

cdef class Scope:
    cdef public object params, secrets, run_id, seed
    cdef public dict variables
    cdef public list arguments
    cdef public str node_id
    cdef public int64_t user, pass_number, counter
    cdef public double due_s
    cdef public uint64_t key, position
    cdef uint64_t _stride
    cdef int64_t _now_ms

    cpdef begin(self, int64_t counter)
    cpdef begin_pass(self, int64_t number)
    cpdef begin_step(self, str node_id, int64_t counter)
    cpdef int64_t now_ms(self) except -1
    cpdef let_time_pass(self)
    cpdef uint64_t draw(self) noexcept
    @cython.locals(own=Scope)
    cpdef Scope fork(self)

cdef class Expression:
    cpdef evaluate(self, Scope scope)

cdef class LiteralValue(Expression):
    cdef readonly object value

@cython.locals(bits=uint64_t)
cpdef uint64_t random_bits(uint64_t key, int64_t position) noexcept
