from workers.engine.user cimport User

cdef class ScriptSession:
    cdef public User root
    cdef readonly object scripts
    cdef public object given, latest
    cdef public str forgotten
    cdef public double slept_s
    cdef public bint is_tearing_down, has_blocks
    cdef list _strands
    cdef readonly list spare
