extension String {
    package var withoutSurroundingBlanks: String {
        var rest = drop(while: \.isWhitespace)
        while rest.last?.isWhitespace == true { rest.removeLast() }
        return String(rest)
    }

    /// The items between commas, without their surrounding blanks. Empty ones are kept, for the caller to refuse.
    package var commaSeparatedItems: [String] {
        split(separator: ",", omittingEmptySubsequences: false).map { String($0).withoutSurroundingBlanks }
    }
}
