/// A vault's entries in byte order of name, without holding all the names.
///
/// The file cannot sort what is encrypted. So the entries are sorted a run at a time, of which only the lookups are kept,
/// and the runs are merged by reading each name again. Pages may come from different transactions: an entry that exists
/// throughout appears once.
struct SortedEntries {
    private struct Run {
        /// The entry that comes next.
        let head: Entry
        /// The lookups of the others, one after another.
        let rest: ArraySlice<UInt8>
    }

    private static let runLength: Int = 4096
    private static let pageLength: Int = 500
    private static let lookupSize: Int = 32

    /// In the order of their heads.
    private var runs: [Run] = []

    init(_ index: Index) throws {
        var run: [(entry: Entry, lookup: [UInt8])] = []
        func endRun() throws {
            run.sort { $0.entry.name.precedes($1.entry.name) }
            var lookups: [UInt8] = []
            lookups.reserveCapacity(run.count * Self.lookupSize)
            for (_, lookup) in run { lookups += lookup }
            try add(lookups[...], index)
            run.removeAll(keepingCapacity: true)
        }
        try index.forEachEntryAndLookup { entry, lookup in
            run.append((entry, lookup))
            if run.count == Self.runLength { try endRun() }
        }
        try endRun()
    }

    /// Nil after the last.
    mutating func nextPage(_ index: Index) throws -> [Entry]? {
        var page: [Entry] = []
        while page.count < Self.pageLength, !runs.isEmpty {
            let run = runs.removeFirst()
            page.append(run.head)
            try add(run.rest, index)
        }
        return page.isEmpty ? nil : page
    }

    private mutating func add(_ lookups: ArraySlice<UInt8>, _ index: Index) throws {
        var rest = lookups
        while !rest.isEmpty {
            let found = try index.entry(at: Array(rest.prefix(Self.lookupSize)))
            rest = rest.dropFirst(Self.lookupSize)
            guard let head = found else { continue }
            let place = runs.firstIndex { head.name.precedes($0.head.name) } ?? runs.count
            return runs.insert(Run(head: head, rest: rest), at: place)
        }
    }
}
