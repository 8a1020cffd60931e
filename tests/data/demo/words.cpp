#include "demo.h"

Words split(const std::string &Text, char Separator) {
  Words Parts;
  size_t Start = 0;
  for (size_t End; (End = Text.find(Separator, Start)) != Text.npos;
       Start = End + 1)
    Parts.push_back(Text.substr(Start, End - Start));
  Parts.push_back(Text.substr(Start));
  return Parts;
}

std::string join(const Words &Parts, const std::string &Separator) {
  std::string Text;
  for (const std::string &Part : Parts)
    Text += Text.empty() ? Part : Separator + Part;
  return Text;
}
