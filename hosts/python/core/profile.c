#include "profile.h"

static const char capsule_name[] = "balun.profile";

static void destroy_capsule(PyObject *capsule) {
  balun_profile_destroy(PyCapsule_GetPointer(capsule, capsule_name));
}

PyObject *balun_py_wrap_profile(balun_profile *profile) {
  PyObject *capsule = PyCapsule_New(profile, capsule_name, destroy_capsule);
  if (!capsule) {
    balun_profile_destroy(profile);
    return NULL;
  }
  return Py_BuildValue("NsN", balun_py_text(profile->table), profile->json, capsule);
}

// save_trace(capsule, path)
PyObject *balun_py_save_trace(PyObject *Py_UNUSED(module), PyObject *args) {
  PyObject *capsule;
  const char *path;
  if (!PyArg_ParseTuple(args, "Oy", &capsule, &path))
    return NULL;
  const balun_profile *profile = PyCapsule_GetPointer(capsule, capsule_name);
  if (!profile)
    return NULL;

  balun_error err;
  if (balun_profile_save_trace(profile, path, &err) != BALUN_OK)
    return balun_py_raise(&err);
  Py_RETURN_NONE;
}
