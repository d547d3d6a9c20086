# Access to arrays whose type is known at run time: float if `itemsize` is 4, else double.


cdef inline double load_item(const char *data, Py_ssize_t index, Py_ssize_t itemsize) noexcept nogil:
    return (<const float *>data)[index] if itemsize == 4 else (<const double *>data)[index]


cdef inline void store_item(char *data, Py_ssize_t index, Py_ssize_t itemsize,
                            double value) noexcept nogil:
    if itemsize == 4:
        (<float *>data)[index] = <float>value
    else:
        (<double *>data)[index] = value


cdef inline void convert_from_double(const double *values, Py_ssize_t count, Py_ssize_t itemsize,
                                     char *out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        store_item(out, i, itemsize, values[i])


cdef inline void convert_to_double(const char *values, Py_ssize_t count, Py_ssize_t itemsize,
                                   double *out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = load_item(values, i, itemsize)
