#pragma once

#include <string>
#include <vector>

using Words = std::vector<std::string>;

Words split(const std::string &Text, char Separator);
std::string join(const Words &Parts, const std::string &Separator);
Words buildOrder(const Words &Edges);
std::string balances(const Words &Transfers);
int shortestPath(const Words &Rows);
std::string restock(const Words &Events);
