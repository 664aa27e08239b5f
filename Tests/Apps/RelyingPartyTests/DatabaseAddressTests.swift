import Testing

@testable import RelyingParty

private func address(_ text: String) throws -> DatabaseAddress {
    try DatabaseAddress(text, Configuration(file: nil, isDevelopment: false))
}

@Test(arguments: ["server.db", "my data/server.db", "/srv/a=b/c:d@e.db", "./host=a", "../memory", "postgres.db"])
func aPathIsAnSQLiteFile(text: String) throws {
    #expect(try address(text).name == text)
}

@Test(arguments: [
    "host=/run/postgresql dbname=a", " host = localhost dbname = 'a b' ", "host=db dbname=a sslmode=verify-full",
    "postgresql://a@localhost/a", "PostgreSQL://localhost:5432/a?user=a@b", " postgres://localhost/a\n",
])
func whatLibpqReadsIsPostgreSQL(text: String) throws {
    #expect(try address(text).name == "PostgreSQL")
}

@Test(arguments: [
    ("host=localhost password=hunter2", "holds a password"),
    ("host=/tmp;dbname=a;Password=hunter2", "holds a password"),
    ("host=localhost dbname=postgres://a:hunter2@localhost", "holds a password"),
    ("postgres://a:hunter2/x@localhost/a?sslmode=disable", "holds a password"),
    ("host=db dbname=a", "how to protect"),
    ("Host=localhost;Username=a;Password=hunter2", "libpq"),
    ("postgres://a:hunter2@localhost/a?max_conns=20", "libpq"),
    ("jdbc:postgresql://localhost/a?password=hunter2", "libpq"),
    ("postgresql+psycopg://a:hunter2@localhost/a", "libpq"),
    ("\"postgres://a:hunter2@localhost/a\"", "libpq"),
    ("./postgres://a:hunter2@localhost/a", "libpq"),
    ("postgres:a", "libpq"), ("Postgres", "libpq"), ("a:hunter2@tcp(localhost)/a", "libpq"), ("${DSN}", "libpq"),
    ("MySQL://a:hunter2@tcp(localhost:3306)/a", "no mysql"),
    ("cockroach://a:hunter2@localhost/a", "no cockroach"),
    ("memory", "no memory"), (":memory:", "no memory"),
    ("sqlite:///var/lib/a.db?_fk=true", "SQLite"), ("file:a.db?mode=memory", "SQLite"),
])
func anythingElseIsRefusedWithoutItsPassword(text: String, cause: String) {
    let error = #expect(throws: SetupError.self) { try address(text) }
    #expect(error?.diagnostic.cause.contains(cause) == true)
    #expect("\(error?.diagnostic.cause ?? "") \(error?.diagnostic.nextStep ?? "")".contains("hunter2") == false)
}
