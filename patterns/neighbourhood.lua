-- NATTEN: a window on a row-major grid of any number of axes, which shifts inward at the edges.
-- `window`, `dilation`, `stride` and `causal` (0 or 1) have one number, or one for each axis.
local grid = param("grid", { 128, 128 })

local function for_each_axis(name, default)
  local list = param(name, { default })
  assert(#list == 1 or #list == #grid, name .. " needs one number, or one for each axis of the grid")
  for axis = #list + 1, #grid do list[axis] = list[1] end
  return list
end
local window, dilation = for_each_axis("window", 13), for_each_axis("dilation", 1)
local stride, causal = for_each_axis("stride", 1), for_each_axis("causal", 0)

local cells = 1
for _, extent in ipairs(grid) do cells = cells * extent end

-- Each residue of the dilation is an axis of its own. A window that is wider than its axis sees all of it.
local function sees(x, y, extent, width, step, group, one_sided)
  local query, key, length = x // step, y // step, (extent - x % step + step - 1) // step
  local leader = math.min(query // group * group + (one_sided and group - 1 or group // 2), length - 1)
  if x % step ~= y % step then return false end
  if one_sided then return key > leader - width and key <= query end
  local first = math.max(math.min(leader - width // 2, length - width), 0)
  return key >= first and key < first + width
end

return function(q, k, head, info)
  assert(info.k_len <= cells, "there are more tokens than the parameter `grid` has cells")
  for axis = #grid, 1, -1 do
    local extent = grid[axis]
    if not sees(q % extent, k % extent, extent, window[axis], dilation[axis], stride[axis], causal[axis] ~= 0) then
      return false
    end
    q, k = q // extent, k // extent
  end
  return true
end
