---@meta
-- Declares the functions that the C host provides. This file is never run.
local native = {}

---A file of the generator, by its path from the repository's root.
---@type fun(path: string): string?
native.asset = nil

---The sorted paths of those that match a shell pattern.
---@type fun(pattern: string): string[]
native.assets = nil

---The candidate that is spelled most like `word`; nil only without candidates.
---@type fun(word: string, candidates: string[]): string?
native.nearest = nil

---An empty text, as a function that adds a line and one that takes all of it. After a line's first
---piece come any number of: a value, its expression for messages, and the next piece.
---@type fun(): fun(piece: string, ...), fun(): string
native.text = nil

---In the config's sandbox only: a file as UTF-8, or nil and the cause.
---@type fun(path: string, must_be_regular: boolean): string?, string?
native.read = nil

---In the config's sandbox only: a stock config's path, or nil and the cause.
---@type fun(name: string): string?, string?
native.stock = nil

---In the config's sandbox only: a test of whether a text begins with a match in any letter case,
---which gives nil if that takes too long. For a bad pattern, nil and the cause.
---@type fun(pattern: string): (fun(text: string): boolean?)?, string?
native.regex = nil

---In the config's sandbox only: ends it with this message. Never returns.
---@type fun(message: string)
native.stop = nil

return native
