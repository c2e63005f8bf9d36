// The names that the manual's fragments of C and C++ take for granted.
#pragma once

#ifdef __cplusplus
#include <array>
#include <tutti/tutti.hpp>
#include <vector>

struct Matrix {
  std::array<double, 4> entries;
};
Matrix operator*(Matrix left, Matrix right);
struct Box {
  double low, high;
};
Box enclose(Box left, Box right);
void poll_my_network();
void my_allgather(const void* mine, void* all, std::size_t bytes);

extern tutti::Communicator world;
extern std::vector<double> values, in, out;
extern std::vector<Matrix> matrices;
extern std::vector<Box> boxes;
#else
#include <stdio.h>
#include <tutti/tutti.h>

extern tutti_communicator* world;
extern size_t counts[];
extern double mine[], all[];
#endif

extern int rank, size;
