from workers.engine.user cimport Operation, User

cdef class Sleep(Operation):
    cdef object _sleepers

cdef class DrawPause(Operation):
    cdef object _pause_ms

cdef class PickOption(Operation):
    cdef object _pick
    cdef list _options

cdef class EnterGroup(Operation):
    cdef object _rounds

cdef class NextRound(Operation):
    cdef Operation _steps
    cdef Sleep _give_way
