import KeystoreAppAPI
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreText
import KeystoreWebClient
import SecretMemory

// What apps get in place of the session's token.

extension Transaction {
    func browserLink(to url: String) throws -> SecretBytes {
        // As a browser does with what is typed into it.
        var returnTo = url.withoutSurroundingBlanks.utf8.percentEncoded(sparing: "-._~:/?#[]@!$&'()*+,;=%")
        if let end = returnTo.firstIndex(where: "?#".contains), returnTo[..<end].count(where: { $0 == "/" }) == 2 {
            returnTo.insert("/", at: end)
        }
        guard let origin = KeystoreWebClient.Origin(returnTo) else {
            throw DeviceBindingError.invalidArgument(
                reason: "the app's address must read like https://wiki.example.org/")
        }
        let reply = try connection.send("POST", BrowserEntry.linksRoute, JSON(["return_to": returnTo]), token: token())
        let link = try reply.decoded("url", as: ServerToken.self).bytes
        // It goes into a page and to a browser, so it may lead nowhere else, and hold no markup.
        let start = Array("\(origin)\(BrowserEntry.route)?code=".utf8)
        guard link.withUnsafeBytes({ $0.starts(with: start) && !$0.contains(where: "\"&'<>".utf8.contains) }) else {
            throw connection.badReply("its link is not one to \(origin)")
        }
        return link
    }

    func token(tokenizedAs name: String) throws -> SecretBytes {
        let template = name.withoutSurroundingBlanks.utf8.percentEncoded(sparing: "-._~")
        guard !template.isEmpty else {
            throw DeviceBindingError.invalidArgument(reason: "the template's name is empty")
        }
        return try connection.send("GET", "/sessions/whoami?tokenize_as=\(template)", token: token())
            .decoded("tokenized", as: ServerToken.self).bytes
    }
}
