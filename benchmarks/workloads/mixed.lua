-- Calls, tables, sorting, strings, patterns and garbage, on data that the seed decides.
math.randomseed(tonumber(arg[1]))

local function tree(depth)
  return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) }
end

local function nodes(t)
  return t[1] and 1 + nodes(t[1]) + nodes(t[2]) or 1
end

local total = 0
for _ = 1, tonumber(arg[2]) or 12 do
  total = total + nodes(tree(13))

  local words = {}
  for i = 1, 12000 do
    words[i] = string.format("%x%s", math.random(4000), string.rep("ab", math.random(3)))
  end
  local counts = {}
  for word in table.concat(words, " "):gsub("b", "B"):gmatch("%w+") do
    counts[word] = (counts[word] or 0) + 1
  end
  local keys = {}
  for word in pairs(counts) do
    keys[#keys + 1] = word
  end
  table.sort(keys, function(a, b) return counts[a] > counts[b] or counts[a] == counts[b] and a < b end)
  total = total + #keys

  local x, y = math.random(), 0.0
  for i = 1, 200000 do
    x, y = (x * 3.9) % 1, y + math.sqrt(x + i)
  end
  total = total + math.floor(y) % 7
end
assert(total > 0)
