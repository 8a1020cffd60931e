#include "demo.h"

#include <map>

std::string balances(const Words &Transfers) {
  std::map<std::string, int> Balance;
  for (const std::string &Transfer : Transfers) {
    Words Fields = split(Transfer, ':');
    Balance[Fields.at(0)] -= std::stoi(Fields.at(2));
    Balance[Fields.at(1)] += std::stoi(Fields.at(2));
  }
  Words Lines;
  for (const auto &[Name, Amount] : Balance)
    Lines.push_back(Name + "=" + std::to_string(Amount));
  return join(Lines, ",");
}
