#include "tally.h"

int main(int n, char **words) { return !count(n + !words); }
