// Receivers and transmitters for balun.nr, as capsules.
#ifndef BALUN_PYTHON_NR_CHAIN_H
#define BALUN_PYTHON_NR_CHAIN_H

#include "balun/nr_slot.h"
#include "nr.h"

enum { IN_GRID = 0, IN_PLAN = 1, IN_ERASED = 2 }; // among a receiver's inputs

// A receiver or a transmitter.
typedef struct balun_py_nr_chain {
  balun_nr_receiver *receiver;
  balun_nr_transmitter *transmitter;
} balun_py_nr_chain;

int balun_py_nr_to_chain(PyObject *capsule, void *out); // a converter for "O&"
balun_engine *balun_py_nr_engine(const balun_py_nr_chain *c);

#endif
