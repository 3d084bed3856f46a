// tilesmith._eager: the two loops of a replayed call, which in Python take longer than its launch.
// It reads tensors through DLPack's C exchange API, so it links to nothing of PyTorch's.
#define Py_LIMITED_API 0x030b0000
#include <Python.h>
#include <stdbool.h>
#include <string.h>

enum { DLPACK_MAJOR = 1, ALIGNMENT = 16, FIRST_CAPACITY = 512 };

// DLTensor.
typedef struct tensor_view {
  char *data;
  struct tensor_kind {
    int32_t device_type, device_index, axes;
    uint32_t dtype;
  } kind;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} tensor_view;

// DLPackExchangeAPI, as far as it is used.
typedef struct exchange_api {
  uint32_t major, minor;
  const struct exchange_api *older;
  void (*unused[3])(void);
  int (*view)(PyObject *tensor, tensor_view *view);
} exchange_api;

static PyTypeObject *tensor_type;
static const exchange_api *exchange;

static uint64_t address_of(const tensor_view *view) {
  return (uintptr_t)view->data + view->byte_offset;
}

static PyObject *use(PyObject *module, PyObject *type) {
  PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
  if (!capsule) return NULL;
  const exchange_api *api = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
  Py_DECREF(capsule);
  if (!api) return NULL;
  while (api && api->major != DLPACK_MAJOR)
    api = api->older;
  if (!api || !api->view)
    return PyErr_Format(PyExc_ImportError, "%R has no views of DLPack %d", type, DLPACK_MAJOR);
  if (PyModule_AddObjectRef(module, "tensor_type", type)) return NULL;
  tensor_type = (PyTypeObject *)type, exchange = api;
  return Py_NewRef(Py_None);
}

typedef struct description {
  char *key;
  size_t size, capacity;
  PyObject *tensors, *describe_other;
} description;

// With its tag and size, so that no two lists of parts give the same key.
static bool add_part(description *d, char tag, const void *bytes, size_t size) {
  const size_t head = size << 8 | (size_t)tag, end = d->size + sizeof head + size;
  if (!d->key || end > d->capacity) {
    const size_t capacity = end > FIRST_CAPACITY ? 2 * end : FIRST_CAPACITY;
    char *key = PyMem_Realloc(d->key, capacity);
    if (!key) return PyErr_NoMemory() != NULL;
    d->key = key, d->capacity = capacity;
  }
  memcpy(d->key + d->size, &head, sizeof head);
  if (size) memcpy(d->key + d->size + sizeof head, bytes, size);
  d->size = end;
  return true;
}

// What has no case here, or failed in its own, is Python's to describe or to refuse.
static bool add_other(description *d, PyObject *value) {
  PyErr_Clear();
  PyObject *part = PyObject_CallFunctionObjArgs(d->describe_other, value, d->tensors, NULL);
  char *bytes;
  Py_ssize_t size;
  const bool added = part && !PyBytes_AsStringAndSize(part, &bytes, &size) &&
                     add_part(d, 'o', bytes, (size_t)size);
  Py_XDECREF(part);
  return added;
}

static bool add_tensor(description *d, PyObject *tensor) {
  tensor_view view;
  if (exchange->view(tensor, &view)) return add_other(d, tensor);
  const size_t axes = (size_t)view.kind.axes * sizeof *view.shape;
  return add_part(d, (char)('A' + address_of(&view) % ALIGNMENT), &view.kind, sizeof view.kind) &&
         add_part(d, 'x', view.shape, axes) && add_part(d, 'x', view.strides, axes) &&
         !PyList_Append(d->tensors, tensor);
}

static bool add_value(description *d, PyObject *value);

static bool add_sequence(description *d, PyObject *sequence) {
  PyObject *items = PySequence_Tuple(sequence);
  bool added = items && !Py_EnterRecursiveCall(" in a call's arguments");
  if (added) {
    const Py_ssize_t count = PyTuple_Size(items);
    added = add_part(d, '(', &count, sizeof count);
    for (Py_ssize_t i = 0; added && i < count; ++i)
      added = add_value(d, PyTuple_GetItem(items, i));
    Py_LeaveRecursiveCall();
  }
  Py_XDECREF(items);
  return added;
}

static bool add_value(description *d, PyObject *value) {
  if (value == Py_None) return add_part(d, 'n', NULL, 0);
  if (PyBool_Check(value)) return add_part(d, value == Py_True ? 'y' : 'z', NULL, 0);
  if (PyUnicode_CheckExact(value)) {
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(value, &size);
    return text ? add_part(d, 's', text, (size_t)size) : add_other(d, value);
  }
  if (PyLong_CheckExact(value)) {
    int overflow;
    const long long whole = PyLong_AsLongLongAndOverflow(value, &overflow);
    return overflow ? add_other(d, value) : add_part(d, 'i', &whole, sizeof whole);
  }
  if (PyFloat_CheckExact(value)) {
    const double real = PyFloat_AsDouble(value);
    return add_part(d, 'f', &real, sizeof real);
  }
  if (PyObject_TypeCheck(value, tensor_type)) return add_tensor(d, value);
  if (PyTuple_Check(value) || PyList_Check(value)) return add_sequence(d, value);
  return add_other(d, value);
}

static PyObject *describe(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  (void)module;
  if (!exchange || count != 4 || !PyDict_Check(arguments[2]))
    return PyErr_Format(PyExc_TypeError, "describe follows use, and takes a dict third of four");
  description d = {.tensors = PyList_New(0), .describe_other = arguments[3]};
  bool added = d.tensors && add_value(&d, arguments[0]) && add_value(&d, arguments[1]);
  PyObject *name, *value;
  for (Py_ssize_t at = 0; added && PyDict_Next(arguments[2], &at, &name, &value);)
    added = add_value(&d, name) && add_value(&d, value);
  PyObject *key = added ? PyBytes_FromStringAndSize(d.key, (Py_ssize_t)d.size) : NULL;
  PyObject *both = key ? PyTuple_Pack(2, key, d.tensors) : NULL;
  PyMem_Free(d.key);
  Py_XDECREF(key);
  Py_XDECREF(d.tensors);
  return both;
}

// An array of words, as _replay.py writes it.
typedef struct launch_plan {
  int (*function)(void *context, const void *args, void *stream);
  size_t args_words, pointer_count;
  uint64_t words[]; // the args, and then for each pointer its word there and its tensor's slot
} launch_plan;

static PyObject *launch(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  (void)module;
  if (!exchange || count != 4)
    return PyErr_Format(PyExc_TypeError, "launch follows use, and takes four arguments");
  const launch_plan *plan = PyLong_AsVoidPtr(arguments[0]);
  void *context = PyLong_AsVoidPtr(arguments[2]), *stream = PyLong_AsVoidPtr(arguments[3]);
  if (PyErr_Occurred()) return NULL;
  uint64_t args[plan->args_words];
  memcpy(args, plan->words, sizeof args);
  const uint64_t *pointer = plan->words + plan->args_words;
  for (size_t i = 0; i < plan->pointer_count; ++i, pointer += 2) {
    PyObject *tensor = PyList_GetItem(arguments[1], (Py_ssize_t)pointer[1]);
    tensor_view view;
    if (!tensor || exchange->view(tensor, &view)) return NULL;
    args[pointer[0]] = address_of(&view);
  }
  PyThreadState *thread = PyEval_SaveThread(); // a launch waits while the stream's queue is full
  const int status = plan->function(context, args, stream);
  PyEval_RestoreThread(thread);
  return PyLong_FromLong(status);
}

// _eager.pyi documents them.
static PyMethodDef functions[] = {
    {"use", use, METH_O, NULL},
    {"describe", (PyCFunction)(void (*)(void))describe, METH_FASTCALL, NULL},
    {"launch", (PyCFunction)(void (*)(void))launch, METH_FASTCALL, NULL},
    {0}};

PyMODINIT_FUNC PyInit__eager(void) { // NOLINT(misc-use-internal-linkage): Python finds it by name
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "tilesmith._eager", .m_size = -1,
                               .m_methods = functions};
  return PyModule_Create(&module);
}
