cimport cython

from signallab.runtime cimport octets
from signallab.templating.escaping cimport Encoder
from workers.engine.answers cimport whole_body
from workers.protocols.http.answers cimport HttpAnswer
from workers.scripts.requests cimport Kind, Kinds, ScriptRequest, as_bytes

cdef Encoder FORM
cdef Py_ssize_t MAX_BODY
cdef object _decode_json, _encode_json

cdef class ScriptResponse:
    cdef readonly int status_code
    cdef HttpAnswer _answer
    cdef object _sent

    cdef init(self, HttpAnswer answer, object sent)

cdef class ScriptHttpRequest(ScriptRequest):
    @cython.locals(response=ScriptResponse)
    cpdef read(self)

cdef class ScriptHttp:
    cdef public str base_url
    cdef readonly object headers
    cdef dict _fields
    cdef object _session
    cdef Kinds _kinds

    @cython.locals(data=bytes, fragment=Py_ssize_t)
    cdef bytes _url(self, str url, object params)
    cdef str _under_base(self, str url)
    @cython.locals(arguments=list, has_body=bint, content_type=bytes, request=ScriptHttpRequest)
    cdef _request(self, str method, str url, dict options)
    cdef bytes _add_body(self, list arguments, dict options)
    @cython.locals(own=dict, names=list)
    cdef tuple _add_headers(self, list arguments, object headers)

cdef _pairs(object given)
cdef bytes _as_field(object value)
@cython.locals(pieces=list)
cdef bytes _as_form(object given)
cdef _add_field(list pieces, object name, object value)
