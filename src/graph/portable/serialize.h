// The portable form of a graph, as kept in saved engines. Equal programs give equal bytes.
#ifndef BALUN_GRAPH_PORTABLE_SERIALIZE_H
#define BALUN_GRAPH_PORTABLE_SERIALIZE_H

#include "graph/node.h"

// Appends the ports and the live nodes. Throws in the text's arena.
void balun_graph_serialize(const balun_graph *g, balun_text *bytes);

balun_status balun_graph_deserialize(const void *bytes, size_t size_bytes, balun_graph **out,
                                     balun_error *err);

#endif
