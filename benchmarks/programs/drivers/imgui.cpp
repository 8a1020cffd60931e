// Drives a Dear ImGui panel with no screen: clicks, types, and checks the
// effects.
#include "imgui.h"
#include "expect.h"

#include <string.h>

namespace {
struct Panel {
  int Presses = 0;
  bool Heating = false;
  float Level = 0;
  char Name[16] = "";
  ImVec2 Button, Checkbox, Slider, Field;

  static ImVec2 middleOfLastItem() {
    ImVec2 Low = ImGui::GetItemRectMin(), High = ImGui::GetItemRectMax();
    return {(Low.x + High.x) / 2, (Low.y + High.y) / 2};
  }

  void frame() {
    ImGui::NewFrame();
    ImGui::SetNextWindowPos({0, 0});
    ImGui::SetNextWindowSize({320, 240});
    ImGui::Begin("Boiler");
    Presses += ImGui::Button("Start");
    Button = middleOfLastItem();
    ImGui::Checkbox("Heating", &Heating);
    Checkbox = middleOfLastItem();
    ImGui::SliderFloat("##level", &Level, 0, 100);
    Slider = middleOfLastItem();
    ImGui::InputText("##name", Name, sizeof Name);
    Field = middleOfLastItem();
    if (ImGui::BeginTable("Sensors", 2, ImGuiTableFlags_Borders)) {
      for (int Cell = 0; Cell < 6; ++Cell) {
        ImGui::TableNextColumn();
        ImGui::Text("%d", Cell);
      }
      ImGui::EndTable();
    }
    ImGui::End();
    ImGui::Render();
  }

  void click(ImVec2 Where) {
    ImGuiIO &IO = ImGui::GetIO();
    IO.MousePos = Where;
    for (int Step = 0; Step < 3; ++Step) {
      IO.MouseDown[0] = Step == 1;
      frame();
    }
  }
};
} // namespace

int main() {
  ImGui::CreateContext();
  ImGuiIO &IO = ImGui::GetIO();
  IO.IniFilename = nullptr;
  IO.DisplaySize = {320, 240};
  unsigned char *Pixels;
  int Width, Height, Inked = 0;
  IO.Fonts->GetTexDataAsAlpha8(&Pixels, &Width, &Height);
  for (int I = 0; I < Width * Height; ++I)
    Inked += Pixels[I] != 0;
  EXPECT(Inked > 1000 && Inked < Width * Height / 2);
  // The built-in font is 7 pixels wide.
  EXPECT(IO.Fonts->Fonts[0]->GetCharAdvance('m') == 7);

  Panel P;
  P.frame();
  P.frame();
  EXPECT(P.Presses == 0 && !P.Heating);
  P.click(P.Button);
  P.click(P.Checkbox);
  P.click(P.Slider);
  P.click(P.Field);
  IO.AddInputCharactersUTF8("attic");
  P.frame();
  EXPECT(P.Presses == 1 && P.Heating);
  EXPECT(P.Level > 49 && P.Level < 51);
  EXPECT(strcmp(P.Name, "attic") == 0);
  EXPECT(ImGui::GetDrawData()->TotalVtxCount > 100);
  ImGui::DestroyContext();
}
