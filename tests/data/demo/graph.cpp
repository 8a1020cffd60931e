#include "demo.h"

#include <map>
#include <set>

static void visit(const std::string &Node, std::map<std::string, Words> &Needs,
                  std::set<std::string> &Seen, Words &Order) {
  if (!Seen.insert(Node).second)
    return;
  for (const std::string &Need : Needs[Node])
    visit(Need, Needs, Seen, Order);
  Order.push_back(Node);
}

Words buildOrder(const Words &Edges) {
  std::map<std::string, Words> Needs;
  for (const std::string &Edge : Edges) {
    Words Ends = split(Edge, '>');
    Needs[Ends.at(0)].push_back(Ends.at(1));
  }
  std::set<std::string> Seen;
  Words Order;
  visit(Needs.begin()->first, Needs, Seen, Order);
  return Order;
}
