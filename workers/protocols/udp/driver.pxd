from signallab.documents.rendering cimport Field
from signallab.templating.scope cimport Scope
from workers.engine.answers cimport Answer
from workers.engine.driver cimport Driver
from workers.engine.user cimport Outgoing, User

cdef class DatagramDriver(Driver):
    cdef object _fixed_test, _run_port, _source

    cpdef bytes packet(self, Scope scope)
    cdef _message(self, object node, bytes packet)

cdef class UdpDriver(DatagramDriver):
    cdef Field _text, _digits
    cdef bytes _data
