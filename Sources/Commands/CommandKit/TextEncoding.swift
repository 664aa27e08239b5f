import KeystorePOSIX

extension ByteSource {
    /// Whether it starts as the text that Windows tools save does: with UTF-16's byte-order mark, or with two of its
    /// Latin characters.
    package var isUTF16: Bool {
        withBytes { bytes in
            bytes.starts(with: [0xFF, 0xFE]) || bytes.starts(with: [0xFE, 0xFF])
                || (bytes.count >= 4 && [[0, 2], [1, 3]].contains((0..<4).filter { bytes[$0] == 0 }))
        }
    }

    /// Such a file looks right in an editor, so no other error would lead its reader to the cause.
    package func refuseUTF16(in name: String) throws(Failure) {
        guard isUTF16 else { return }
        throw Failure("WrongInput", cause: "\(name) is in UTF-16", nextStep: "Save it as UTF-8.")
    }
}
