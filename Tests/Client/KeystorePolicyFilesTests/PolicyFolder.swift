import Foundation
import TestSupport
import Testing

@testable import KeystorePolicyFiles

func folder(_ files: [String: String]) throws -> TemporaryFolder {
    let folder = try TemporaryFolder()
    for (name, text) in files { try Data(text.utf8).write(to: URL(fileURLWithPath: "\(folder.path)/\(name)")) }
    return folder
}

func load(_ folders: TemporaryFolder...) throws -> Configuration {
    try withExtendedLifetime(folders) { try Configuration.load(from: folders.map(\.path)) }
}

func load(_ text: String) throws -> Configuration { try load(bytes: Array(text.utf8)) }

func load(bytes: [UInt8]) throws -> Configuration {
    let folder = try TemporaryFolder()
    try Data(bytes).write(to: URL(fileURLWithPath: "\(folder.path)/a.conf"))
    return try load(folder)
}

func faults(_ body: () throws -> Configuration) -> [PolicyFault] {
    #expect(throws: PolicyError.self) { try body() }?.faults ?? []
}
