// An app's settings, read from lines such as "volume = 7".
#include <algorithm>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

struct Settings {
  std::map<std::string, std::string> Values;
  std::vector<std::string> Complaints;
};

static std::string trimmed(const std::string &Text) {
  size_t First = Text.find_first_not_of(' '), Last = Text.find_last_not_of(' ');
  return First == Text.npos ? "" : Text.substr(First, Last - First + 1);
}

static std::vector<std::string> split(const std::string &Text, char At) {
  std::vector<std::string> Parts(1);
  for (char Each : Text)
    Each == At ? (void)Parts.emplace_back() : Parts.back().push_back(Each);
  std::transform(Parts.begin(), Parts.end(), Parts.begin(), trimmed);
  return Parts;
}

static void readLine(Settings &Into, const std::string &Line) {
  std::vector<std::string> Sides = split(Line, '=');
  if (Sides.size() != 2)
    Into.Complaints.push_back("not a setting: " + Line);
  else if (!Into.Values.count(Sides[0]))
    Into.Complaints.push_back("unknown name: " + Sides[0]);
  else
    Into.Values[Sides[0]] = Sides[1];
}

extern "C" {

Settings *settings_read(const char *Text) {
  auto *Made = new Settings;
  for (const char *Name : {"volume", "brightness", "language", "theme"})
    Made->Values[Name] = "0";
  for (const std::string &Line : split(Text, '\n'))
    if (!Line.empty())
      readLine(*Made, Line);
  std::sort(Made->Complaints.begin(), Made->Complaints.end());
  return Made;
}

int settings_number(const Settings *From, const char *Name) {
  auto Found = From->Values.find(Name);
  return Found == From->Values.end() ? -1 : atoi(Found->second.c_str());
}

const char *settings_complaint(const Settings *From, size_t Number) {
  return Number < From->Complaints.size() ? From->Complaints[Number].c_str()
                                          : nullptr;
}

void settings_free(Settings *Old) { delete Old; }
}
