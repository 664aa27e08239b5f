/// "Did you mean …?" with the candidate nearest to a mistyped word, if one is near enough.
package func suggestion(for word: String, among candidates: [String]) -> String? {
    let typed = Array(word.lowercased().drop { $0 == "-" })
    guard !typed.isEmpty else { return nil }
    var best: (candidate: String, distance: Int)?
    for candidate in candidates {
        let known = Array(candidate.lowercased().drop { $0 == "-" })
        let allowed = max(1, known.count / 3)
        var distance = editDistance(typed, known)
        if typed.count >= 2, known.starts(with: typed) { distance = min(distance, allowed) }
        if distance <= allowed, distance < best?.distance ?? .max { best = (candidate, distance) }
    }
    return best.map { "Did you mean '\($0.candidate)'?" }
}

/// The fewest insertions, deletions, replacements and swaps of neighbours that turn one word into the other.
private func editDistance(_ first: [Character], _ second: [Character]) -> Int {
    var older: [Int] = []
    var previous = Array(0...second.count)
    for i in first.indices {
        var row = [i + 1]
        for j in second.indices {
            var cost = min(previous[j + 1] + 1, row[j] + 1, previous[j] + (first[i] == second[j] ? 0 : 1))
            if i > 0, j > 0, first[i] == second[j - 1], first[i - 1] == second[j] { cost = min(cost, older[j - 1] + 1) }
            row.append(cost)
        }
        older = previous
        previous = row
    }
    return previous[second.count]
}
