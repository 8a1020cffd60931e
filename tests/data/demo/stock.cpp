#include "demo.h"

#include <stdexcept>

namespace {
struct Item {
  std::string Name;
  int Count;
};

Item &lookUp(std::vector<Item> &Items, const std::string &Name) {
  for (Item &Known : Items)
    if (Known.Name == Name)
      return Known;
  return Items.emplace_back(Item{Name, 0});
}
} // namespace

std::string restock(const Words &Events) {
  std::vector<Item> Items;
  Words Short;
  for (const std::string &Event : Events) {
    try {
      Item &Found = lookUp(Items, Event.substr(1));
      if (Event[0] == '-' && !Found.Count)
        throw std::runtime_error("no " + Found.Name);
      Found.Count += Event[0] == '+' ? 1 : -1;
    } catch (const std::runtime_error &Error) {
      Short.push_back(Error.what());
    }
  }
  return join(Short, ",");
}
