-- The rules of core/leases.rs, for a queue in Redis. ARGV[1] names the transition.
-- A call that timed out may have run, so each does nothing more when it is made again.

local feeder = KEYS[1]   -- hash: the broker that feeds the queue, and how far it has got. It expires.
local ranks = KEYS[2]    -- hash: job -> "PPPnamespace since job", for all work
local indexes = KEYS[3]  -- hash: job -> the index that a scheduler must reach
local rests = KEYS[4]    -- hash: job -> the length of its next rest, if it has had one
local ready = KEYS[5]    -- sorted by name: the ranks of the work that can be leased
local tokens = KEYS[6]   -- hash: job -> its lease's token, or RESTING
local expiries = KEYS[7] -- sorted by time: when each of those ends
local turn = KEYS[8]     -- the namespace that was served last
local news = KEYS[9]     -- a channel, for brokers that wait for work

local RESTING = ''
local call = redis.call
local has_news = false

local function now()
  local time = call('TIME')
  return time[1] * 1000 + time[2] / 1000
end

local function make_ready(job)
  local rank = call('HGET', ranks, job)
  if rank and call('HEXISTS', tokens, job) == 0 then
    call('ZADD', ready, 0, rank)
    has_news = true
  end
end

local function hold(job, token, ends)
  call('HSET', tokens, job, token)
  call('ZADD', expiries, ends, job)
end

local function end_hold(job)
  call('HDEL', tokens, job)
  call('ZREM', expiries, job)
end

local function withdraw(job)
  local rank = call('HGET', ranks, job)
  if rank then
    call('ZREM', ready, rank)
    call('HDEL', ranks, job)
    call('HDEL', indexes, job)
    call('HDEL', rests, job)
  end
  if call('HGET', tokens, job) == RESTING then end_hold(job) end
end

-- The oldest work of the first namespace after `served`, at the highest priority.
local function next_ready(served)
  local first = call('ZRANGE', ready, 0, 0)[1]
  if not first then return nil end
  local level = first:sub(1, 3)
  return call('ZRANGEBYLEX', ready, '[' .. level .. served .. '!', '(' .. level .. '\255', 'LIMIT', 0, 1)[1] or first
end

-- Both transitions of a feeder begin with these arguments.
local broker, step, epoch, epoch_age, index, tenure = unpack(ARGV, 2, 7)

local function renew()
  call('HSET', feeder, 'broker', broker, 'step', step, 'epoch', epoch, 'epoch_since', now() - epoch_age, 'index', index,
    'size', call('HLEN', ranks))
  call('PEXPIRE', feeder, tenure)
  return 1
end

local function is_ahead_of(its_epoch, its_epoch_since, its_index)
  if its_epoch == epoch then return tonumber(its_index) < tonumber(ARGV[8]) end
  return tonumber(its_epoch_since or 0) < now() - epoch_age
end

-- A Redis that is short of memory may evict any one key.
local function holds_are_whole()
  return call('HLEN', tokens) == call('ZCARD', expiries)
end

local function is_whole(size)
  return call('HLEN', ranks) == size and call('HLEN', indexes) == size and holds_are_whole()
    and call('ZCARD', ready) + call('HLEN', tokens) >= size
end

local transitions = {}

function transitions.claim()
  local holder, last = unpack(call('HMGET', feeder, 'broker', 'step'))
  if holder == broker then
    if tonumber(step) <= tonumber(last) then return step == last and 1 or 0 end
  elseif holder and not is_ahead_of(unpack(call('HMGET', feeder, 'epoch', 'epoch_since', 'index'))) then
    return 0
  end
  call('UNLINK', ranks, indexes, rests, ready)
  if not holds_are_whole() then call('UNLINK', tokens, expiries) end
  return renew()
end

function transitions.edit()
  local holder, last, size = unpack(call('HMGET', feeder, 'broker', 'step', 'size'))
  if holder ~= broker or not is_whole(tonumber(size)) then return 0 end
  if tonumber(step) ~= last + 1 then return step == last and 1 or 0 end
  for at = 8, #ARGV, 3 do
    local job, rank = ARGV[at], ARGV[at + 1]
    withdraw(job)
    if rank ~= '' then
      call('HSET', ranks, job, rank)
      call('HSET', indexes, job, ARGV[at + 2])
      make_ready(job)
    end
  end
  return renew()
end

-- Returns pairs of job and index, and the milliseconds until a lease or a rest next runs out.
function transitions.lease()
  local grant, token, capacity, lease_time = KEYS[10], ARGV[2], tonumber(ARGV[3]), ARGV[4]
  local granted = call('GET', grant)
  if granted then return { cmsgpack.unpack(granted), false } end

  local time = now()
  for _, job in ipairs(call('ZRANGEBYSCORE', expiries, '-inf', time)) do
    end_hold(job)
    make_ready(job)
  end
  local leases, served = {}, call('GET', turn) or ''
  while #leases < capacity do
    local rank = next_ready(served)
    if not rank then break end
    local namespace, job = rank:match('^...(.*) %d+ 0*(%d+)$')
    served = namespace
    call('ZREM', ready, rank)
    hold(job, token, time + lease_time)
    leases[#leases + 1] = { job, call('HGET', indexes, job) or '0' }
  end
  if #leases > 0 then
    call('SET', turn, served)
    call('SET', grant, cmsgpack.pack(leases), 'PX', lease_time)
  end
  local due = call('ZRANGE', expiries, 0, 0, 'WITHSCORES')[2]
  return { leases, due and math.ceil(due - time) or false }
end

function transitions.release()
  local first_rest, longest_rest, time = tonumber(ARGV[2]), tonumber(ARGV[3]), now()
  for at = 4, #ARGV, 3 do
    local job, token, planned = ARGV[at], ARGV[at + 1], tonumber(ARGV[at + 2])
    if call('HGET', tokens, job) == token then
      end_hold(job)
      local needed = call('HGET', indexes, job)
      if needed and planned and tonumber(needed) <= planned then
        local rest = tonumber(call('HGET', rests, job) or first_rest)
        call('HSET', rests, job, math.min(rest * 2, longest_rest))
        hold(job, RESTING, time + rest)
        -- Those who wait must learn when the rest ends.
        has_news = true
      else
        make_ready(job)
      end
    end
  end
  return 1
end

local answer = transitions[ARGV[1]]()
if has_news then call('PUBLISH', news, '') end
return answer
